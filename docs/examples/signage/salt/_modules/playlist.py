"""The playlist that the gateway serves to its kiosks."""

from __future__ import annotations

import json
from pathlib import Path


def check(path: str) -> dict[str, int]:
    """Fails unless the file is a list of slides that each have a URL."""
    slides = json.loads(Path(path).read_text(encoding="utf-8"))
    if not slides or not all("url" in slide for slide in slides):
        raise ValueError(f"{path} must list slides, each with a url")
    return {"slides": len(slides)}
