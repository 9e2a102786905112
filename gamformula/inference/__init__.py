"""What can be concluded from a fit. These modules return numbers and tables; they never print or draw."""
