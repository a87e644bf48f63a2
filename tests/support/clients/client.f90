! usage: client BUNDLE_TEXT. Prints the code, the flags and the drift of three snapshots.
program client
  use, intrinsic :: iso_c_binding
  implicit none

  type, bind(c) :: snapshot
    real(c_double) :: t
    type(c_ptr) :: counts = c_null_ptr
    integer(c_size_t) :: counts_len = 0
    type(c_ptr) :: conc = c_null_ptr
    integer(c_size_t) :: conc_len = 0
  end type

  type, bind(c) :: outcome
    real(c_double) :: t
    logical(c_bool) :: any_neg, violated
    real(c_double) :: max_abs_drift, max_rel_drift
  end type

  interface
    integer(c_int) function veribiota_checks_init(jwks_json, checks_json, sig_mode) bind(c)
      import
      character(kind=c_char), intent(in), optional :: jwks_json(*)
      character(kind=c_char), intent(in) :: checks_json(*)
      integer(c_int), value :: sig_mode
    end function
    integer(c_int) function veribiota_checks_eval(snap, found) bind(c)
      import
      type(snapshot), intent(in) :: snap
      type(outcome), intent(out) :: found
    end function
    subroutine veribiota_checks_free() bind(c)
    end subroutine
  end interface

  character(len=4096) :: bundle
  real(c_double), target :: conc(3)
  integer(c_long_long), target :: counts(3) = [12, -1, 1]

  call get_command_argument(1, bundle)
  if (veribiota_checks_init(checks_json=trim(bundle)//c_null_char, sig_mode=0) /= 0) error stop
  conc = [9, 1, 0]
  call show(snapshot(t=0, conc=c_loc(conc), conc_len=3))
  call show(snapshot(t=1, counts=c_loc(counts), counts_len=3))
  conc = huge(conc)  ! their sum overflows, which this program is built to trap
  call show(snapshot(t=2, conc=c_loc(conc), conc_len=3))
  call veribiota_checks_free()

contains

  subroutine show(snap)
    type(snapshot), intent(in) :: snap
    type(outcome) :: found
    integer :: code
    code = veribiota_checks_eval(snap, found)
    print '(i0, 2l2, f4.1)', code, found%any_neg, found%violated, found%max_abs_drift
  end subroutine

end program
