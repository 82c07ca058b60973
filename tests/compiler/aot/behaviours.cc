// What tfcompile's users rely on. Run with the name of one behaviour.
// All the classes are in this one program. They come from graphs, or without FROM_GRAPHS from HLO.
#include <cstdlib>
#include <iostream>
#include <map>

#include "Add.h"
#include "AssertEq.h"
#include "Cond.h"
#include "Function.h"
#include "Gather.h"
#include "MatMulAndAdd.h"
#include "Profiled.h"
#include "Splits.h"
#include "out.h"
#ifdef FROM_GRAPHS
#include "AddWithCkpt.h"
#include "AddWithCkptSaver.h"
#endif

#define CHECK(condition)                                        \
  if (!(condition)) {                                           \
    std::cerr << "line " << __LINE__ << ": " #condition "\n"; \
    std::exit(1);                                               \
  }

namespace {

using foo::bar::MatMulComp;
using Floats = std::vector<float>;

void Fill(float* array, const Floats& values) { std::copy(values.begin(), values.end(), array); }
bool Holds(const float* array, const Floats& values) { return std::equal(values.begin(), values.end(), array); }

void TestAdd() {
  Add add;
  CHECK(Add::kNumArgs == 2 && add.num_args() == 2 && add.num_results() == 1);
  CHECK(add.arg0_data() == add.arg_data(0) && add.result0_data() == add.results()[0]);
  add.arg0(0) = 5;
  add.arg1_data()[0] = -17;
  CHECK(add.Run() && add.error_msg().empty());
  CHECK(add.result0(0) == -12);
  add.arg0(0) = 20;
  CHECK(add.Run());
  const Add& fixed = add;
  CHECK(fixed.arg0(0) == 20 && fixed.arg1_data()[0] == -17 && fixed.result0_data()[0] == 3);
}

void TestAddSetArg() {
  Add add(Add::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
  std::int32_t x = 8, y = 30;
  add.set_arg0_data(&x);
  CHECK(add.arg0_data() == &x && add.arg1_data() == nullptr);
  CHECK(!add.Run() && add.error_msg().find("set_arg1_data") != std::string::npos);
  add.set_arg1_data(&y);
  CHECK(add.Run() && add.error_msg().empty() && add.result0(0) == 38);
  x = 9;
  CHECK(add.Run() && add.result0(0) == 39);
}

template <typename Class, int saved>
void TestCheckpoint() {
  Class add;
  CHECK(add.num_args() == 1);
  add.arg0(0) = 100;
  CHECK(add.Run() && add.result0(0) == 100 + saved);
}

void TestCond() {
  Cond cond;
  cond.arg1() = 11;
  cond.arg2() = 22;
  for (bool first : {true, false}) {
    cond.arg0() = first;
    CHECK(cond.Run() && cond.result0() == (first ? 11 : 22));
  }
}

void TestGather() {
  Gather gather;
  Fill(gather.arg0_data(), {0.5, 1.5, 2.5, 3.5});
  gather.arg1(0) = 3;
  gather.arg1(1) = 1;
  CHECK(gather.Run() && Holds(gather.result0_data(), {3.5, 1.5}));
}

void TestMatMul() {
  MatMulComp matmul;
  for (std::size_t i = 0; i < 2; ++i) {
    for (std::size_t k = 0; k < 3; ++k) {
      matmul.arg0(i, k) = static_cast<float>(1 + 3 * i + k);
      matmul.arg1(k, i) = static_cast<float>(7 + 2 * k + i);
    }
  }
  CHECK(Holds(matmul.arg0_data(), {1, 2, 3, 4, 5, 6}) && matmul.arg0_count() == 6 && matmul.arg0_size() == 24);
  CHECK(matmul.Run() && Holds(matmul.result0_data(), {58, 64, 139, 154}) && matmul.result0(1, 0) == 139);
}

void TestMatMulSetArg() {
  MatMulComp matmul(MatMulComp::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
  alignas(64) const float x[2][3] = {{1, 2, 3}, {4, 5, 6}};
  alignas(64) const float unaligned[] = {0, 7, 8, 9, 10, 11, 12};
  matmul.set_arg0_data(x);
  matmul.set_arg1_data(unaligned + 1);
  CHECK(matmul.arg1(2, 0) == 11);
  CHECK(matmul.Run() && Holds(matmul.result0_data(), {58, 64, 139, 154}));
}

void TestMatMulAndAdd() {
  MatMulAndAdd both;
  Fill(both.arg_x_data(), {1, 2, 3, 4});
  Fill(both.arg_y_data(), {0, 1, 2, 0});
  CHECK(both.Run() && both.arg_x(1, 0) == 3 && both.result_x_y_sum_data() == both.result1_data());
  CHECK(Holds(both.result_x_y_prod_data(), {4, 1, 8, 3}) && both.result_x_y_sum(1, 0) == 5);
  // A result may be fed back, though the next run overwrites it.
  both.set_arg_x_data(both.result_x_y_prod_data());
  CHECK(both.Run() && Holds(both.result0_data(), {2, 4, 6, 8}) && Holds(both.result1_data(), {4, 2, 10, 3}));
}

void TestFunction() {
  Function function;
  function.arg0(0) = 6;
  function.arg1(0) = 7;
  CHECK(function.Run() && function.result0(0) == 13);
}

void TestSplits() {
  Splits splits;
  Floats x = {1, 2, 3, 4}, y = {2, -1, 1, 3};
  Fill(splits.arg0_data(), x);
  Fill(splits.arg1_data(), y);
  for (int round = 0; round < 3; ++round) {  // swap the rows of x, multiply, swap the columns of y
    x = {x[2] * y[0] + x[3] * y[2], x[2] * y[1] + x[3] * y[3], x[0] * y[0] + x[1] * y[2], x[0] * y[1] + x[1] * y[3]};
    y = {y[1], y[0], y[3], y[2]};
  }
  CHECK(splits.Run() && Holds(splits.result0_data(), x));
}

void TestAssertEq() {
  AssertEq difference;  // as in XLA, an assertion compiles to nothing
  difference.arg0() = 9;
  difference.arg1() = 5;
  CHECK(difference.Run() && difference.error_msg().empty() && difference.result0() == 4);
}

void TestLookup() {
  MatMulAndAdd named;
  CHECK(named.LookupArgIndex("x") == 0 && named.LookupArgIndex("y") == 1);
  CHECK(named.LookupResultIndex("x_y_prod") == 0 && named.LookupResultIndex("x_y_sum") == 1);
  CHECK(named.LookupArgIndex("x_y_sum") == -1 && named.LookupResultIndex("x") == -1);
  CHECK(named.LookupArgIndex("") == -1);
  CHECK(Profiled().LookupArgIndex("x") == -1 && Profiled().LookupArgIndex("") == -1);
}

void TestProgramShape() {
  CHECK(Add().ProgramShape() == nullptr);
  const hlofuzz::ProgramShape* shape = MatMulAndAdd().ProgramShape();
  CHECK(shape->parameters_size() == 2);
  CHECK(shape->result().element_type() == hlofuzz::TUPLE && shape->result().tuple_shapes_size() == 2);
  for (std::size_t k = 0; k < 2; ++k) {
    for (const hlofuzz::Shape& array : {shape->parameters(k), shape->result().tuple_shapes(k)}) {
      CHECK(array.element_type() == hlofuzz::F32 && array.dimensions_size() == 2);
      CHECK(array.dimensions(0) == 2 && array.dimensions(1) == 2);
    }
  }
}

void TestProfiling() {
  CHECK(!Add().hlo_profiling_enabled() && Add().PrintHloProfile().empty());
  Profiled profiled;
  Fill(profiled.arg0_data(), {1, 2, 3, 4});
  Fill(profiled.arg1_data(), {0, 1, 2, 0});
  CHECK(profiled.hlo_profiling_enabled() && profiled.profile_counters_size() == 3);
  const std::int64_t* counters = profiled.profile_counters();
  for (int tries = 0; tries < 100000 && !(counters[1] && counters[2]); ++tries) {  // a clock may be coarse
    CHECK(profiled.Run());
  }
  CHECK(Holds(profiled.result0_data(), {4, 1, 8, 3}));
  CHECK(counters[1] > 0 && counters[2] > 0 && counters[0] >= counters[1] + counters[2]);
  const std::string text = profiled.PrintHloProfile();
  for (const char* line : {"100.0%  [total]", " = f32[2,2] dot(arg0, arg1)", " = f32[2,2] add(arg0, arg1)"}) {
    CHECK(text.find(line) != std::string::npos);
  }
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string, void (*)()> tests = {
      {"Add", TestAdd},
      {"Add_SetArg", TestAddSetArg},
#ifdef FROM_GRAPHS
      {"AddWithCkpt", TestCheckpoint<AddWithCkpt, 42>},
      {"AddWithCkptSaver", TestCheckpoint<AddWithCkptSaver, 43>},
#endif
      {"Cond", TestCond},
      {"Gather", TestGather},
      {"MatMul2", TestMatMul},
      {"MatMul2_SetArg", TestMatMulSetArg},
      {"MatMulAndAdd1", TestMatMulAndAdd},
      {"Function", TestFunction},
      {"Splits", TestSplits},
      {"AssertEqAndReturnDiff", TestAssertEq},
      {"LookupNameIndex", TestLookup},
      {"ProgramShape", TestProgramShape},
      {"HloProfiling", TestProfiling},
  };
  CHECK(count == 2);
  tests.at(words[1])();
  std::cout << "passed\n";
}
