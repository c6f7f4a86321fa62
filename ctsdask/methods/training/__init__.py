"""Training clocks: the choice of CpGs, the elastic net's path in every fold, and the clock that results."""
