"""Reads the spreadsheets in which a laboratory lists slides, such as worklists."""
