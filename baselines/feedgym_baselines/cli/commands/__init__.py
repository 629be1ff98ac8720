"""One module for each subcommand of `feedgym`, with a function of the same name."""
