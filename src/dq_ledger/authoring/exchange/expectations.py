"""The names that Great Expectations has for our checks."""

OF_VALUES = {
    "not_null": "expect_column_values_to_not_be_null",
    "unique": "expect_column_values_to_be_unique",
    "accepted_values": "expect_column_values_to_be_in_set",
    "forbidden_values": "expect_column_values_to_not_be_in_set",
    "between": "expect_column_values_to_be_between",
    "length": "expect_column_value_lengths_to_be_between",
    "matches": "expect_column_values_to_match_regex",
    "not_matches": "expect_column_values_to_not_match_regex",
}
OF_MEASURES = {
    "row_count": "expect_table_row_count_to_be_between",
    "distinct_count": "expect_column_unique_value_count_to_be_between",
    "min": "expect_column_min_to_be_between",
    "max": "expect_column_max_to_be_between",
    "mean": "expect_column_mean_to_be_between",
    "sum": "expect_column_sum_to_be_between",
    "stddev": "expect_column_stdev_to_be_between",
    "quantile": "expect_column_median_to_be_between",
}
COMPOUND_KEY = "expect_compound_columns_to_be_unique"
GREATER = "expect_column_pair_values_a_to_be_greater_than_b"
EQUAL = "expect_column_pair_values_to_be_equal"
REQUIRED = "expect_column_distinct_values_to_contain_set"
COLUMNS = "expect_table_columns_to_match_set"
