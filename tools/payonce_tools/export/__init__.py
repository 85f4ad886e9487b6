"""`payonce export`: jobs, their files and a page that compares them, in a folder to send to someone."""
