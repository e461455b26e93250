//! Renders pillar, reactor and orchestration files in limited worker processes.
