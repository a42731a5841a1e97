// DuckDB's aggregates, by how they can be streamed. A test holds these lists against DuckDB's
// catalogue, and splits and merges each accepted one.
import type { Call, Expression } from '../sql/syntax.ts';

const words = (text: string): string[] => text.split(/\s+/);

/** Their states merge to the same result in any order. */
export const MERGEABLE =
  words(`count count_star count_if countif sum fsum kahan_sum sumkahan product
  avg mean favg min max bit_and bit_or bit_xor bool_and bool_or stddev stddev_pop stddev_samp
  var_pop var_samp variance sem skewness kurtosis kurtosis_pop corr covar_pop covar_samp regr_avgx
  regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy median mad
  quantile quantile_cont quantile_disc approx_count_distinct approx_quantile`);

/** They pick the value beside an extreme. */
export const PICKING = words(`arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null
  arg_min_nulls_last argmax argmin max_by min_by`);

/** They keep their input in order: the one that is asked for, and then that of arrival. */
export const COLLECTING = words('list array_agg string_agg group_concat listagg');

/** They take a row by its place in that order, which these others do in constant space. */
export const POSITIONAL = new Map([
  ['first', 'arg_min_null'],
  ['arbitrary', 'arg_min_null'],
  ['last', 'arg_max_null'],
  ['any_value', 'arg_min'],
]);

/** Each with what to write instead. */
export const REFUSED = new Map([
  ['mode', 'list_mode(list(x))'],
  ['entropy', 'list_entropy(list(x))'],
  ['histogram', 'list_histogram(list(x))'],
  ['histogram_exact', 'count(*) FILTER (WHERE x = ...)'],
  ['approx_top_k', 'a count for each value, and a top-N step after it'],
  ['reservoir_quantile', 'approx_quantile(x, fraction)'],
  ['bitstring_agg', 'list(DISTINCT x)'],
  ['lttb', 'list(x ORDER BY ...)'],
  ['decimal_average', 'sum(x) / count(x)'],
  ['sum_no_overflow', 'sum(x)'],
  ['combine_aggr', 'the aggregate itself'],
  ['variant_group_object', 'map(list(k), list(v))'],
  // Macros around aggregates.
  ['variant_group_array', 'list(x)'],
  ['geomean', 'exp(avg(ln(x)))'],
  ['geometric_mean', 'exp(avg(ln(x)))'],
  ['wavg', 'sum(x * weight) / sum(weight)'],
  ['weighted_avg', 'sum(x * weight) / sum(weight)'],
  ['json_group_array', 'to_json(list(x))'],
  ['json_group_object', 'to_json(map(list(k), list(v)))'],
  ['json_group_structure', 'json_structure(to_json(list(x)))'],
]);

const ALL = new Set([
  ...MERGEABLE,
  ...PICKING,
  ...COLLECTING,
  ...POSITIONAL.keys(),
  ...REFUSED.keys(),
]);

export function isAggregateCall(expression: Expression): expression is Call {
  return expression.class === 'FUNCTION' && ALL.has(expression.function_name);
}
