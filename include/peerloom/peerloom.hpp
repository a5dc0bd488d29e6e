#pragma once

#include "peerloom/autotune.hpp"
#include "peerloom/bundle.hpp"
#include "peerloom/device.hpp"
#include "peerloom/error.hpp"
#include "peerloom/group.hpp"
#include "peerloom/id.hpp"
#include "peerloom/options.hpp"
#include "peerloom/plan.hpp"
#include "peerloom/program.hpp"
#include "peerloom/store.hpp"
#include "peerloom/symmetric.hpp"
#include "peerloom/types.hpp"
