"""Copy what scripts need from a user's database into the server of each arm."""
