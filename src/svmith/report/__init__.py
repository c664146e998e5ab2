"""Terminal, HTML and plot views of plain result records."""
