"""What trials and studies share: arms with a server each, and tasks that they run in turns."""
