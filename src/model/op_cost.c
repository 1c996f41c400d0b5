// What elementwise ops cost: the size of the code that kernel/math makes for them.
#include "model/model.h"

static double f32_instructions(pn_op op) {
  switch (op) {
  case PN_OP_REAL:
  case PN_OP_IMAG:
  case PN_OP_COMPLEX:
  case PN_OP_BITCAST: return 0;
  case PN_OP_NEGATE:
  case PN_OP_ABS:
  case PN_OP_CONVERT: return 0.5; // Often part of another instruction.
  case PN_OP_MULTIPLY: return 0.7;
  case PN_OP_SIGN:
  case PN_OP_FLOOR:
  case PN_OP_CEIL:
  case PN_OP_ROUND_EVEN: return 4;
  case PN_OP_RSQRT: return 5;
  case PN_OP_ROUND_AFZ:
  case PN_OP_REDUCE_PRECISION: return 6;
  case PN_OP_EXP:
  case PN_OP_EXP2: return 7;
  case PN_OP_DIVIDE:
  case PN_OP_SQRT: return 12;
  case PN_OP_TANH:
  case PN_OP_LOGISTIC: return 17;
  case PN_OP_LOG:
  case PN_OP_LOG2:
  case PN_OP_LOG1P:
  case PN_OP_EXPM1:
  case PN_OP_ERF:
  case PN_OP_SIN:
  case PN_OP_COS:
  case PN_OP_CBRT: return 22;
  case PN_OP_TAN:
  case PN_OP_ATAN2:
  case PN_OP_REMAINDER: return 40;
  case PN_OP_POWER: return 92;
  default: return 1;
  }
}

double pn_op_instructions(const pn_target *target, const pn_node *node) {
  pn_dtype dtype = node->operands.at[node->operands.count - 1]->type.dtype;
  pn_dtype result = node->results.at[0]->type.dtype;
  double count = f32_instructions(node->op);
  bool is_function = count >= f32_instructions(PN_OP_EXP);
  bool on_cpu = !pn_is_gpu(target); // It has no units for functions, nor for rounding to halves.
  if (on_cpu && (node->op == PN_OP_EXP || node->op == PN_OP_EXP2 || count > 12)) count *= 2;
  if (on_cpu && (node->op == PN_OP_DIVIDE || node->op == PN_OP_SQRT)) count = 8;
  if (on_cpu && node->op == PN_OP_REMAINDER && pn_is_integer(dtype)) count = 12;
  if (pn_is_complex(dtype)) count *= is_function || node->op == PN_OP_MULTIPLY ? 5 : 2;
  if (pn_real_dtype(dtype) == PN_F64) {
    count *= target->f32_lanes / target->f64_lanes * (is_function ? 2 : 1);
  }
  if (pn_is_integer(dtype) && pn_dtype_bytes(dtype) == 8) count *= 3;
  if (pn_is_float(result) && pn_dtype_bytes(result) < 4)
    count += pn_dtype_bytes(result) == 2 ? (on_cpu ? 5 : 1) : 12;
  return count;
}

double pn_region_instructions(const pn_target *target, const pn_graph *region) {
  double count = 0;
  PN_EACH (node, region->nodes) {
    if (pn_has_trait((*node)->op, PN_ELEMENTWISE)) count += pn_op_instructions(target, *node);
  }
  return count;
}

double pn_lanes_for(const pn_target *target, pn_dtype dtype) {
  double lanes = pn_real_dtype(dtype) == PN_F64 ? target->f64_lanes : target->f32_lanes;
  return lanes / (pn_is_complex(dtype) ? 4 : 1);
}
