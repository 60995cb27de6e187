"""What is fitted: the layout of the rows, the CP model, its prior and its noise."""
