"""Users' files, turned into blocks of β and tables."""
