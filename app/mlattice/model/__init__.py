"""The fitted model: its parts, how they predict and how they are stored."""
