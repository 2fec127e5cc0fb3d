; The bodies of the kernels that `builtins.rs` describes. Each takes the number of its thread in the grid, and then
; the kernel's parameters. In a fault record, word 0 is SITE, word 1 is FIRST and word 2 is LATEST.
;
; LATEST is 0 until a stage faults, and is then that stage's sequence number. Other values are no sequence number: -2
; marks a record that is sealed, and -1 marks one whose fault is inherited. A record with no fault is paused if LATEST is
; 2^62 plus the address of a loop's flag.

define internal void @quadrille_copy_body(i64 %thread, i64 %record, i64 %to, i64 %from, i64 %vectors, i64 %bytes, i64 %threads) alwaysinline {
start:
  %target = inttoptr i64 %to to ptr addrspace(1)
  %source = inttoptr i64 %from to ptr addrspace(1)
  %latest = call i64 @read(i64 %record, i64 2)
  %runs = icmp eq i64 %latest, 0
  br i1 %runs, label %next_vector, label %end

next_vector:
  %vector = phi i64 [ %thread, %start ], [ %later_vector, %copy_vector ]
  %has_vector = icmp ult i64 %vector, %vectors
  br i1 %has_vector, label %copy_vector, label %tail

copy_vector:
  %vector_from = getelementptr <4 x i32>, ptr addrspace(1) %source, i64 %vector
  %vector_to = getelementptr <4 x i32>, ptr addrspace(1) %target, i64 %vector
  %wide = load <4 x i32>, ptr addrspace(1) %vector_from, align 16
  store <4 x i32> %wide, ptr addrspace(1) %vector_to, align 16
  %later_vector = add i64 %vector, %threads
  br label %next_vector

tail:
  %copied = shl i64 %vectors, 4
  %first_byte = add i64 %copied, %thread
  br label %next_byte

next_byte:
  %byte = phi i64 [ %first_byte, %tail ], [ %later_byte, %copy_byte ]
  %has_byte = icmp ult i64 %byte, %bytes
  br i1 %has_byte, label %copy_byte, label %end

copy_byte:
  %byte_from = getelementptr i8, ptr addrspace(1) %source, i64 %byte
  %byte_to = getelementptr i8, ptr addrspace(1) %target, i64 %byte
  %narrow = load i8, ptr addrspace(1) %byte_from
  store i8 %narrow, ptr addrspace(1) %byte_to
  %later_byte = add i64 %byte, %threads
  br label %next_byte

end:
  ret void
}

define internal void @quadrille_copy_runs_body(i64 %thread, i64 %record, i64 %to, i64 %from, i64 %run_bytes, i64 %bytes, i64 %to_stride, i64 %from_stride, i64 %threads) alwaysinline {
start:
  %target = inttoptr i64 %to to ptr addrspace(1)
  %source = inttoptr i64 %from to ptr addrspace(1)
  %latest = call i64 @read(i64 %record, i64 2)
  %runs = icmp eq i64 %latest, 0
  br i1 %runs, label %next_byte, label %end

next_byte:
  %byte = phi i64 [ %thread, %start ], [ %later_byte, %copy_byte ]
  %has_byte = icmp ult i64 %byte, %bytes
  br i1 %has_byte, label %copy_byte, label %end

copy_byte:
  %run = udiv i64 %byte, %run_bytes
  %before = mul i64 %run, %run_bytes
  %within = sub i64 %byte, %before
  %run_from = mul i64 %run, %from_stride
  %run_to = mul i64 %run, %to_stride
  %offset_from = add i64 %run_from, %within
  %offset_to = add i64 %run_to, %within
  %byte_from = getelementptr i8, ptr addrspace(1) %source, i64 %offset_from
  %byte_to = getelementptr i8, ptr addrspace(1) %target, i64 %offset_to
  %narrow = load i8, ptr addrspace(1) %byte_from
  store i8 %narrow, ptr addrspace(1) %byte_to
  %later_byte = add i64 %byte, %threads
  br label %next_byte

end:
  ret void
}

define internal void @quadrille_seal_body(i64 %thread, i64 %record) alwaysinline {
start:
  %latest = call i64 @read(i64 %record, i64 2)
  %site = call i64 @read(i64 %record, i64 0)
  %has_fault = icmp ne i64 %site, 0
  %is_own = icmp ne i64 %latest, -1
  %is_due = and i1 %has_fault, %is_own
  br i1 %is_due, label %seal, label %end

seal:
  call void @write(i64 %record, i64 2, i64 -2)
  br label %end

end:
  ret void
}

define internal void @quadrille_pause_body(i64 %thread, i64 %record, i64 %flag) alwaysinline {
start:
  call void @quadrille_seal_body(i64 %thread, i64 %record)
  %latest = call i64 @read(i64 %record, i64 2)
  %address = inttoptr i64 %flag to ptr addrspace(1)
  %again = load i8, ptr addrspace(1) %address
  %is_running = icmp eq i64 %latest, 0
  %has_ended = icmp eq i8 %again, 0
  %is_due = and i1 %is_running, %has_ended
  br i1 %is_due, label %pause, label %end

pause:
  %mark = or i64 %flag, u0x4000000000000000
  call void @write(i64 %record, i64 2, i64 %mark)
  br label %end

end:
  ret void
}

define internal void @quadrille_resume_body(i64 %thread, i64 %record, i64 %flag) alwaysinline {
start:
  %latest = call i64 @read(i64 %record, i64 2)
  %mark = or i64 %flag, u0x4000000000000000
  %is_due = icmp eq i64 %latest, %mark
  br i1 %is_due, label %resume, label %end

resume:
  call void @write(i64 %record, i64 2, i64 0)
  br label %end

end:
  ret void
}

define internal void @quadrille_inherit_body(i64 %thread, i64 %record, i64 %other, i64 %before, i64 %words) alwaysinline {
start:
  %latest = call i64 @read(i64 %record, i64 2)
  %first = call i64 @read(i64 %other, i64 1)
  %is_empty = icmp eq i64 %latest, 0
  %has_fault = icmp ne i64 %first, 0
  %is_earlier = icmp ult i64 %first, %before
  %is_behind = and i1 %has_fault, %is_earlier
  %is_due = and i1 %is_empty, %is_behind
  br i1 %is_due, label %copy_word, label %end

copy_word:
  %word = phi i64 [ 0, %start ], [ %later_word, %copy_word ]
  %value = call i64 @read(i64 %other, i64 %word)
  call void @write(i64 %record, i64 %word, i64 %value)
  %later_word = add i64 %word, 1
  %has_more = icmp ult i64 %later_word, %words
  br i1 %has_more, label %copy_word, label %mark

mark:
  call void @write(i64 %record, i64 2, i64 -1)
  br label %end

end:
  ret void
}

define internal void @quadrille_disown_body(i64 %thread, i64 %record, i64 %sequence_number) alwaysinline {
start:
  %first = call i64 @read(i64 %record, i64 1)
  %latest = call i64 @read(i64 %record, i64 2)
  %is_inherited = icmp eq i64 %latest, -1
  %is_same = icmp eq i64 %first, %sequence_number
  %is_due = and i1 %is_inherited, %is_same
  br i1 %is_due, label %clear, label %end

clear:
  call void @write(i64 %record, i64 0, i64 0)
  call void @write(i64 %record, i64 1, i64 0)
  call void @write(i64 %record, i64 2, i64 0)
  br label %end

end:
  ret void
}

define internal i64 @read(i64 %record, i64 %word) alwaysinline {
  %start = inttoptr i64 %record to ptr addrspace(1)
  %address = getelementptr i64, ptr addrspace(1) %start, i64 %word
  %value = load i64, ptr addrspace(1) %address, align 8
  ret i64 %value
}

define internal void @write(i64 %record, i64 %word, i64 %value) alwaysinline {
  %start = inttoptr i64 %record to ptr addrspace(1)
  %address = getelementptr i64, ptr addrspace(1) %start, i64 %word
  store i64 %value, ptr addrspace(1) %address, align 8
  ret void
}
