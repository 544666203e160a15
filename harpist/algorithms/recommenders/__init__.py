"""Factor models of users and items: `mf` for ratings, `als` for clicks, and what applies them."""
