"""Matrices of any size and layout, as blocks of β in the order of their CpGs."""
