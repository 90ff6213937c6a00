# Bugs to plant in a copy of the GPU back end. All are compiled into one program, and
# EMULATED_MUTANT=NAME turns one on. mutants_test.cpp says what must catch each.

# mutant(NAME FILE PLACE GOOD BAD): in PLACE, which FILE holds once, the expression GOOD becomes BAD.
function(mutant name file place good bad)
  if(NOT file IN_LIST mutated_files)
    file(READ ${kernels}/${file} text_of_${file})
    set(mutated_files ${mutated_files} ${file} PARENT_SCOPE)
  endif()
  set(text "${text_of_${file}}")
  string(FIND "${text}" "${place}" first)
  string(FIND "${text}" "${place}" last REVERSE)
  string(REPLACE "${good}" "(emulated::is_mutant(\"${name}\") ? (${bad}) : (${good}))" mutated
    "${place}")
  if(first EQUAL -1 OR NOT first EQUAL last OR mutated STREQUAL place)
    message(FATAL_ERROR "The mutant ${name} needs '${place}' once in kernels/${file}; mend it in "
      "${CMAKE_CURRENT_FUNCTION_LIST_FILE}.")
  endif()
  string(REPLACE "${place}" "${mutated}" text "${text}")
  set(text_of_${file} "${text}" PARENT_SCOPE)
endfunction()

# In kernels.
mutant(fill-past-the-end cuda/patterns.cu "i < count; i += thread_count()) {\n    static_cast<Bits*>"
  "i < count" "i <= count")
mutant(bag-loses-a-key cuda/forward.cu "end = __ldg(shard.bag_starts + bag + 1)"
  "__ldg(shard.bag_starts + bag + 1)" "std::max(begin + 1, __ldg(shard.bag_starts + bag + 1)) - 1")
mutant(misaligned-load cuda/forward.cu "if (work.wide_lookup)" "work.wide_lookup"
  "work.shard.columns.count >= 4")
mutant(plain-add cuda/backward.cu "atomicAdd(total + column + i, sum.at[i])"
  "atomicAdd(total + column + i, sum.at[i])" "total[column + i] += sum.at[i]")
mutant(all-lanes-write cuda/backward.cu "if (group.lane == 0)" "group.lane == 0" "true")
mutant(chunks-summed-twice cuda/backward.cu "rest = chunks_end" "chunks_end" "chunks_begin")
mutant(sums-not-cleared cuda/backward.cu "0, sizeof(float) * (count" "sizeof(float)" "size_t{0}")
mutant(state-not-stored cuda/backward.cu "if (each_has_state) store" "each_has_state" "false")
mutant(whole-warp-mask cuda/grid.cuh "__shfl_xor_sync(mask()," "mask()" "~0U")
mutant(sort-misses-a-bit cuda/sort.cu "sample_bits + row_bits" "row_bits" "row_bits - 1")

# In the calls of the runtime.
mutant(empty-grid cuda/grid.cuh "if (grid.x == 0 || grid.y == 0)" "grid.x == 0" "false")
mutant(huge-block cuda/grid.cuh "dim3(block_threads)" "block_threads" "2048U")
mutant(default-stream cuda/grid.cuh "config.stream = gpu.stream()" "gpu.stream()" "nullptr")
mutant(host-pointer cuda/embedding.cpp "output, for_checks_.upload(parts)"
  "for_checks_.upload(parts)" "parts.data()")
mutant(host-pointer-in-struct cuda/embedding.cpp "return workload::compare_lookup(gpu_, shard, keys)"
  "keys" "Block{&step, 0, samples, keys.columns}")
mutant(host-reads-device cuda/embedding.cpp "count = *use_count_" "*use_count_"
  "batch.places[batch.keys]")
mutant(copy-too-long cuda/gpu.cpp "cudaMemcpyAsync, data, host, bytes," "bytes" "bytes + 256")
mutant(read-before-sync cuda/gpu.cpp "cudaMemcpyDeviceToHost, stream());\n  wait()" "wait()" "void()")
mutant(wrong-gpu nccl/backend.cpp "make_shared<Gpu>(ordinal," "ordinal" "0")

# In the calls of NCCL.
mutant(unequal-counts nccl/communicator.cpp "ncclAllGather, call.input, call.output, call.count"
  "call.count" "call.count - rank_ % 2")
mutant(unequal-operations nccl/communicator.cpp
  "ncclAllReduce, call.input, call.output, call.count, type, nccl_op(call.op)" "nccl_op(call.op)"
  "rank_ == 1 ? ncclMax : ncclSum")
mutant(not-polled nccl/communicator.cpp "handle_.settle(name_of(call.collective))"
  "handle_.settle(name_of(call.collective))" "void()")
mutant(send-in-place nccl/communicator.cpp "if (sends_from_a_copy(call.collective, call.in_place))"
  "call.in_place" "false")
mutant(wrong-block nccl/communicator.cpp "override { return rank_; }" "rank_" "0")
mutant(blocking nccl/library.cpp "config.blocking = 0" "0" "1")

foreach(file IN LISTS mutated_files)
  set(text "${text_of_${file}}")
  file(CONFIGURE OUTPUT mutated/${file} CONTENT "@text@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels}/${file})
endforeach()
