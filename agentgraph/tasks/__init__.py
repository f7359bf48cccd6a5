"""Tasks: what is asked, how files of them are read, and how answers are found and scored."""
