"""This package has what all readers of tables share: their interface, column names and file versions."""
