"""Holds each Inspect AI sample to the profile of a sandfleet run."""
