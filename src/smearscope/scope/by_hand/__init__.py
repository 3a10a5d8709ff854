"""Reading by hand: a person moves the stage, and the computer follows, counts and grades."""
