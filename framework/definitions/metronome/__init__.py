"""Metronome's jobs and schedules."""
