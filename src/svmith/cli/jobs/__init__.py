"""The commands' work on whole files: each job gives a plain record for the reports."""
