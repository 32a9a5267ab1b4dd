"""Learns structure types from cells whose atoms are known."""
