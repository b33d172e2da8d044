"""Works out what each column is for."""
