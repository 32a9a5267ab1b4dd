"""`mlattice screen`: a table of formulas in, the same table with cells out."""
