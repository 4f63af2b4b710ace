"""What each command does. A module that only reads an output imports Spark only if it must."""
