"""One module a subcommand, named for it; each defines `command`."""
