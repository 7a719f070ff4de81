"""Commands that report themselves: through `tasker exec`, which also watches dbt, or with one curl."""
