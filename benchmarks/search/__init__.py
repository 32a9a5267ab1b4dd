"""How many relaxations a structure search needs, with and without mlattice."""
