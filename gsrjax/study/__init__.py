"""From a table of trials to tables of estimates."""
