"""The checks on a training table: its rows, sites, settings, splits and volumes."""
