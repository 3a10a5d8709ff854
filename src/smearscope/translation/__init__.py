"""Translate English text for a person, by the gettext catalogues in this folder.

Everything below the station composes, stores and sends English. It is translated once, where a
page or a PDF shows it. So old records are translated too, and nothing stored depends on a language.
"""
