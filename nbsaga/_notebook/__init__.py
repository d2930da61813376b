"""The notebook's side of nbsaga: the `%%saga` magic and the panel."""
