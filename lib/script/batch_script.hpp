// A checked job as a batch script.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/cluster.hpp"
#include "model/sbatch_options.hpp"

namespace hpclaunch::script {

struct BatchScript {
  std::string text{};
  /// What `#SBATCH` lines cannot carry, and must go on sbatch's command line.
  std::vector<SbatchOption> command_line{};
};

/// The job has passed `check_job`, and `make_plan` has filled in its defaults.
BatchScript batch_script(const Job& job, const Cluster& cluster);

/// The job's name as Slurm shows it: on one line, and of a length that accounting keeps.
std::string slurm_label(const std::string& job_name);

/// One bash word that means exactly `text`, and that sbatch neither refuses nor reads as
/// directives.
std::string bash_word(std::string_view text);

/// The image as pyxis takes it, with `#` after the registry.
std::string pyxis_image(const std::string& image);

}  // namespace hpclaunch::script
