"""`coldrec export`: the published lists as files, for a key-value store or a spreadsheet."""
