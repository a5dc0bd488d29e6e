#pragma once

struct Inner {
  char tag;
  double weight;
};

struct Outer {
  Inner pair[2];
  short last;
  const double* pointer;
};
