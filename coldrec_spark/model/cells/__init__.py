"""What a cell is: the grammars of numbers and moments, and the one type of each column."""
