"""Runs Python modules written for Salt, on behalf of one pinch job."""
