"""From CIF and POSCAR files to rows of a training table."""
