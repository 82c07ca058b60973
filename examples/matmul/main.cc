// Multiplies two matrices with a class that `fuzz compile` built. docs/aot.md has the commands.
#include <algorithm>
#include <iostream>

#include "matmul.h"

int main() {
  const float x[] = {1, 2, 3, 4, 5, 6};
  const float y[] = {7, 8, 9, 10, 11, 12};

  foo::bar::MatMulComp matmul;
  std::copy(x, x + 6, matmul.arg0_data());
  std::copy(y, y + 6, matmul.arg1_data());
  if (!matmul.Run()) {
    std::cerr << matmul.error_msg() << "\n";
    return 1;
  }
  for (std::size_t row = 0; row < 2; ++row) {
    std::cout << matmul.result0(row, 0) << " " << matmul.result0(row, 1) << "\n";
  }
}
