"""The `respgate` command: one file per subcommand."""
