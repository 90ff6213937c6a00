// The whole library. It never prints, exits or installs a signal handler.
#pragma once

#include "hpclaunch/cluster.hpp"
#include "hpclaunch/error.hpp"
#include "hpclaunch/extensions.hpp"
#include "hpclaunch/formats.hpp"
#include "hpclaunch/gitlab.hpp"
#include "hpclaunch/history.hpp"
#include "hpclaunch/host.hpp"
#include "hpclaunch/job.hpp"
#include "hpclaunch/nodes.hpp"
#include "hpclaunch/plan.hpp"
#include "hpclaunch/report.hpp"
#include "hpclaunch/resources.hpp"
#include "hpclaunch/run.hpp"
#include "hpclaunch/setup.hpp"
#include "hpclaunch/suite.hpp"
#include "hpclaunch/version.hpp"
