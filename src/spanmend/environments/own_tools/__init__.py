"""A team's own tools, as Python functions or as an MCP server, behind the bridge."""
