"""Result folders, and the questions that their tables answer."""
