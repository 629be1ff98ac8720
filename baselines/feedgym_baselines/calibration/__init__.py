"""Audit a platform's log, and calibrate a simulation (a digital twin) to it."""
