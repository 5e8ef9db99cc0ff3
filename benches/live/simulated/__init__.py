"""Nodes that are simulated around a real API server, scheduler and controller manager."""
