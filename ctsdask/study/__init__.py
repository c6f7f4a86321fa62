"""Opening, computing and saving: the steps that commands are made of."""
