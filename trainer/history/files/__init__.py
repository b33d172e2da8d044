"""Opens files of any format as one `Table` of text cells, and reads its cells as numbers."""
